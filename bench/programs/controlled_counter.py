"""Counts pods as `counter` does, in a view that shares its watch with CollaSet's services."""

import kubebus as kb
from bench.programs.counter import Herd, count
from kubebus_schemas.apis.kusionstack.pod_lifecycle import CONTROLLED
from kubebus_schemas.kinds import Pod

herds = kb.Controller(Herd, owns=[kb.Watched(Pod, selector=CONTROLLED)])
herds.reconciler(count)
