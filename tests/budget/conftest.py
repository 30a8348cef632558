from tests.properties.conftest import rng, trial  # noqa: F401
from tests.stores.conftest import kind, place, serving, starting  # noqa: F401
from tests.stores.servers import on_cluster, on_server  # noqa: F401
