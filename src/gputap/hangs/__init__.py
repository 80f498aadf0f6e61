"""Explains what live processes are waiting for, from outside and with no agent.

Imports point down this list:

    explain       `gputap.hang`: examines the processes concurrently, within one deadline
    examine       one process: watches its threads, and reads their stacks
    verdicts      cycles of waits, stuck or busy, and the comparison of processes
    idle_threads  which threads are a runtime's, and have nothing to do
    waits/        what a thread waits for, from its system call and its stack
    gpu/          unfinished GPU work, from the `gputap run` that records the process
    process/      reads a live process: threads, memory, system calls and stacks
    background    calls that may never return
    results       the dataclasses that are returned
"""
