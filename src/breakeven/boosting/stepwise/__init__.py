"""Fits that need work between their trees, which a back end's own loop over rounds cannot do.

In such a fit `loop` computes each round's gradients, and asks the back end for a few trees at a
time. It runs in each process that holds rows, and is written once for all devices. Its steps are:

- `dart` drops earlier trees from the predictions;
- an `ExternalObjective`, or the back end, computes the gradients;
- `categories` groups the categories of wide columns by their gradients;
- `sampling` chooses the rows, by class or by gradient;
- `vector_leaves` finds the values of leaves that serve all outputs.

Rows never leave their device. Processes share only integers and exact copies, so the model is the
same everywhere.
"""
