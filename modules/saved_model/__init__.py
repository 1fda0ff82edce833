"""Writing an export, and running one."""
