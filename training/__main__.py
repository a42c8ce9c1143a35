"""For torchrun: `torchrun --nproc-per-node 2 -m facesieve.training fit ...`."""

from facesieve.training.cli import main

if __name__ == "__main__":
    main(prog_name="facesieve-train")
