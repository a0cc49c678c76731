"""How a run on a device is shown. A rehearsal says that it is one in each table, figure and caption."""
