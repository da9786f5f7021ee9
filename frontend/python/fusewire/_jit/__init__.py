"""Functions that are traced once, and then called without running their Python again.

A call gives what the plain function would give. To know what that depends on, a trace runs the function on twins of
all that it reaches: its arguments, globals, cells, classes and so on. A twin reads its original only when it is asked
to, and keeps what is written to it. So a trace changes nothing that the program or another thread can see.

The reads and the writes become a script, a Python function without loops. It repeats each read, checks that the trace
still holds, runs the kernels, and then makes the writes. A function that reaches something with no twin, such as a file
or a clock, is run as it is.

| Module | Job |
|---|---|
| `cache` | Finds the script for a call |
| `trace`, `export` | Make a script, or a function for a module |
| `script`, `purity` | The code of a script, and what it may take for granted |
| `world`, `records` | Give each thing its twin, and note what is written to it |
| `inputs`, `hosts`, `containers`, `functions`, `classes` | The twins of each kind |
| `outcome` | Turns results and writes back into the program's own objects |
"""
