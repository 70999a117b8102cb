"""Prints a chain of COUNT equal stages, and one more that reads all their results."""

import sys

count = int(sys.argv[1])
buffer = "memref<256xf32>"


def print_stage(join: str, sources: list[str], result: str) -> None:
    print("plan.stage as #plan.points<threads = 128, vector = 1>")
    print(f"on #plan.placement<join = {join}, by_team = true> {{")
    print("%y = te.compute [d0 = 256] : tensor<256xf32> {")
    for index, source in enumerate(sources):
        print(f"%v{index} = te.read {source}[d0] : {buffer}")
    print("te.yield %v0 : f32 }")
    print(f"plan.store %y to {result}[d0] : tensor<256xf32>, {buffer} }}")


temporaries = [f"%t{index}" for index in range(count)]
print(f"plan.program {{ %in = plan.input 0 : {buffer} %out = plan.output 0 : {buffer}")
for name in temporaries:
    print(f"{name} = plan.temporary : {buffer}")
print("plan.kernel @k blocks 1 threads 128 shared 0 {")
for name in temporaries:
    print_stage("none" if name == "%t0" else "team", ["%in"], name)
print_stage("team", temporaries, "%out")
print("} }")
