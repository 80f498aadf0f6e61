"""Turn other tools' traces into rocpd databases."""
