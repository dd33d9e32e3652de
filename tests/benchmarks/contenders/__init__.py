"""Each system's way of doing the workloads of `compared.py`. A module offers `running(rig, mode)`, which yields:

count(batch, steps)        start one run of `steps` durable steps; the last marks "end"
grow(batch, steps)         the same, each step adding 1,024 characters to what the run keeps
start(batch, names)        start a six-step refund for each name
prepare(names)             fetch what approving them needs, as a reviewer's page would have
approve(names)
are_paused(names), are_done(names)   ask the system's own store. A counting run's name is its batch
"""
