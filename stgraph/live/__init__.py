"""Running beside the control system: sources, the record, OPC UA and the dashboard."""
