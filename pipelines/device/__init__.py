"""Any model on an IBM device, or its rehearsal: one plan, one budget and one pass."""
