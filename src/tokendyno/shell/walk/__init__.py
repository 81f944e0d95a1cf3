"""Walks a script as bash would with some variables, and lists what it would do. Nothing is run.

The result is a list of effects: programs started, variables exported and files written. Comments,
messages, functions that are not called and branches that are not taken leave none. So two
versions of a script with equal effects do the same.

What only the machine knows, such as a program's output, is an *unknown*. Where a branch depends on
one, both sides are walked. Where the walk can't follow at all, it raises `Unfollowable`, and the
whole text of the script counts instead.

    parser      text to the nodes of `nodes`
    values      what a word can hold besides text; `questions` works with that
    state       variables, and their merging after a branch
    expansion   words to values
    statements  control flow; `commands` and `builtins` do the rest
    children    the scripts that a command starts, and their variables
    walks       one whole process, remembered for all the points that take the same branches
"""
