"""The steps that agents and commands run: intake, scoring, upkeep."""
