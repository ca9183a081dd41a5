"""Every input check, written once for all backends: `arguments` reads no tensor's contents, `values` does."""
