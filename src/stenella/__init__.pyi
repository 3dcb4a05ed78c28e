from .errors import StenellaError as StenellaError
from .evaluation.scoring import score as score
from .pages.notebook import Results as Results
from .pages.notebook import Summary as Summary
from .pages.notebook import load as load
from .pipeline.catalog import catalog as catalog
from .pipeline.clips import delay as delay
from .pipeline.conversion import convert as convert
from .pipeline.demo import demo as demo
from .pipeline.info import info as info
from .pipeline.live import live as live
from .pipeline.localization import locate as locate
from .pipeline.review import view as view
from .pipeline.run import run as run
from .pipeline.summary import summarize as summarize
from .records import Contour as Contour
from .records import Delay as Delay
from .simulation.simulate import simulate as simulate
from .thesis.comparison import evaluate as evaluate
from .thesis.datasets import dataset as dataset
from .training.train import train as train
from .whistles import Ahmed as Ahmed
from .whistles import trace as trace
from .whistles import track_peaks as track_peaks

__version__: str
from .pipeline.plan import Plan as Plan
from .pipeline.plan import plan as plan
