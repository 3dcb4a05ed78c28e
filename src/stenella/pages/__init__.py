"""What people look at: the report, the viewer and the plots for notebooks."""
