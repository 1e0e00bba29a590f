"""`gpus`: the free GPUs, who holds the others, your budgets, and why your jobs wait."""
