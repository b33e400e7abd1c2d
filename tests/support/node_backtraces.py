"""What the programs in tests/programs/node are to be seen doing."""

# The chains of stepped.js.
CALLS = {"", "all", "all leaf", "all tooMany", "all tooFew", "all tooFew leaf", "all loads",
         "all loads leaf", "all stores", "all texts", "all maps", "all maps each",
         "all maps each leaf", "all Made", "all Made leaf", "all yields", "all yields leaf",
         "all calledBack", "all calledBack leaf"}


def comparable(frames):
    """Node renames some functions of its own once they are made, which only backtraces show."""
    return tuple(frame[frame.index("(node:"):] if "(node:" in frame else frame for frame in frames)
