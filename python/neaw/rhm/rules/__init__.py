"""One module for each rule; `neaw.rhm.settings.Rule` says what it defines."""
