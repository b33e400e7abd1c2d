"""The chains of calls that tests/programs/go_switches has."""
import itertools
import re

LANDMARK = re.compile(r"main\.(main|via[A-Za-z]+|goCallback|goLeaf|goGrow|growing|moving)|c_[a-z]+"
                      r"|start_thread|runtime\.(callers\.func1|copystack|sigtrampgo)|time\.now")
# The runtime calls runtime.callers too, for a sampled allocation and for a new thread.
OWN_TRACEBACKS = ("runtime.mProf_Malloc", "runtime.mcommoninit")
C_LEAF, GO_LEAF = ("main.goCallback", "c_leaf"), ("main.goCallback", "main.goLeaf")
CHAINS = {
    ("main.main", "main.viaC", "c_leaf"),
    ("main.main", "main.viaCallback", "c_middle", *C_LEAF),
    ("main.main", "main.viaCallback", "c_middle", *GO_LEAF),
    ("start_thread", "c_middle", *C_LEAF),
    ("start_thread", "c_middle", *GO_LEAF),
    ("main.main", "main.viaSystemStack", "runtime.callers.func1"),
    ("main.main", "main.viaVdso", "time.now"),
    ("main.growing", "runtime.copystack"),
    ("main.moving", "c_moving", "c_leaf"),
}
BRIEF_CHAINS = {
    ("main.main", "main.viaThread", "c_thread"), ("main.main", "main.viaGrowth"),
    ("main.main", "main.viaMove"), ("main.main", "main.viaSignal"), ("main.main", "time.now"),
    ("main.moving", "c_moving", "main.goGrow"), ("time.now",),
}


def is_possible(chain):
    """A signal can come anywhere, and any call can find its stack too small."""
    for anywhere in ("runtime.sigtrampgo", "runtime.copystack"):
        if anywhere in chain:
            chain = chain[:chain.index(anywhere)]
    return any(known[:len(chain)] == chain for known in CHAINS | BRIEF_CHAINS)


def landmarks(stack):
    names = itertools.takewhile(lambda name: name not in OWN_TRACEBACKS,
                                (frame.removesuffix("_[i]") for frame in stack))
    return tuple(name for name in names if LANDMARK.fullmatch(name))
