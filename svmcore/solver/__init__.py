"""One solver for the one quadratic programme that every SVM type is. `problem.py` states it."""
