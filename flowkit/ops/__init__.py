"""What the command line, Python and the editor do to a flow, running or stored."""
