"""A slow, plain second version of the model, which shares no code with the library.

It reads a specification's fields, the user's own tables, and parameters by their names in the
summary. The time column is always ``t`` and the subject column ``id``.
"""
