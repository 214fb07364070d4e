from tests.chaos.collasets import CollaSets
from tests.chaos.placements import Placements
from tests.chaos.sedna import Sedna
from tests.chaos.services import Services

WORKLOADS = {
    "collaset": CollaSets,
    "sedna": Sedna,
    "placement": Placements,
    "multiclusterservice": Services,
}
