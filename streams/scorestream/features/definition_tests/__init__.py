"""`scorestream test` checks definitions against small cases that users keep beside them.

`cases` reads the file, `running` scores each case in a scratch store, and `comparing` finds the differences.
"""
