"""Long studies of the package's accuracy.

A study is a module with a ``main()`` that prints its table, and raises ``SystemExit(1)`` if it
misses a target. One that takes ``executor`` and ``store`` can use a cluster and resume. Modules
whose names begin with an underscore hold what the studies share.
"""
