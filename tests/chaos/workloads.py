from tests.chaos.collasets import CollaSets

WORKLOADS = {"collaset": CollaSets}
