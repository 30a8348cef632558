# The public names, and no others. Type checkers read this file, and so does __init__.py.

from f3l.base.errors import CompileError as CompileError
from f3l.base.errors import ConfigError as ConfigError
from f3l.base.errors import Diagnostic as Diagnostic
from f3l.base.errors import Error as Error
from f3l.base.errors import InputError as InputError
from f3l.base.errors import NotReady as NotReady
from f3l.graph.build import Build as Build
from f3l.graph.config import FeatureConfig as FeatureConfig
from f3l.language.compiler import compile as compile
from f3l.language.compiler import compile_text as compile_text
from f3l.release.records import RegistryError as RegistryError
from f3l.release.registry import Registry as Registry
from f3l.release.sample import Sample as Sample
from f3l.report.blast import blast_radius as blast_radius
from f3l.report.explanation import explain as explain
from f3l.report.request_profile import profile as profile
from f3l.runtime.engine import Engine as Engine
from f3l.runtime.result import OutOfMemory as OutOfMemory
from f3l.runtime.result import Result as Result
from f3l.stores.memory.store import MemoryStore as MemoryStore
from f3l.stores.protocol import Query as Query
from f3l.stores.protocol import Store as Store
from f3l.stores.protocol import StoreError as StoreError
from f3l.stores.redis.store import RedisStore as RedisStore
from f3l.tables.file import File as File

__version__: str
