"""Support vector machines: LIBSVM's five types, solved as batches of binary problems.

Read dual.py for the problem and smo.py for the solver. A fit passes through these modules in turn:

    estimators/    checks the arguments, and describes the model to train as an `SvmTask`
    training       adds a task for each calibration fold, if probabilities are wanted
    precision      chooses the centring and the float type
    workspace      divides the binary problems by memory, and makes a kernel cache for them
    batches        lays out the solver's arrays, and warm-starts each C from the last
    smo            runs the solver's rounds on a backend, in cpu/ or cuda/

The work is described at four levels:

    SvmProblem     the checked arguments of one call to `fit`
    SvmFit         one estimator's fit in progress, with its tasks
    SvmTask        one model to train, on all the rows or on a calibration fold
    BinaryProblem  one dual problem; a classifier's task has one for each pair of classes
"""
