"""The load client. `client.measure` is the way in.

spec, workload, traces, phases         what to send, and when
tokenizer, template, prompts, corpus   prompts of exact lengths
timing/                                the processes that send requests and read the clock
stream/                                a reply's bytes to its tokens
monitor, failures                      progress, and when going on is pointless
figures/, records                      metrics and the verdict, and what the caller gets
flags, summary, profiler               what only the command needs
"""
