"""What a process tells its operators: logs and health."""
