from tests.chaos.collasets import CollaSets
from tests.chaos.sedna import Sedna

WORKLOADS = {"collaset": CollaSets, "sedna": Sedna}
