"""One module for each framework: `install(session, package)` hooks into it once the script has imported it."""
