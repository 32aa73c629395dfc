"""`--algo ars`."""

from ...spec import AlgorithmSpec

# It has no step_callbacks: it compares many candidate policies, whose episodes must all be of one task.
ARS = AlgorithmSpec(model_class=f"{__package__}.algorithm:ARS", capabilities={"export"})
