from .datasets import dataset as dataset
from .errors import StenellaError as StenellaError
from .evaluation.estimators import evaluate as evaluate
from .evaluation.scoring import score as score
from .records import Contour as Contour
from .records import Delay as Delay
from .results.loading import Results as Results
from .results.loading import load as load
from .survey.clips import delay as delay
from .survey.converting import convert as convert
from .survey.demo import demo as demo
from .survey.info import info as info
from .survey.live import live as live
from .survey.locating import locate as locate
from .survey.run import run as run
from .survey.scenes import simulate as simulate
from .training.train import train as train
from .viewer import view as view
from .whistles import Ahmed as Ahmed
from .whistles import trace as trace
from .whistles import track_peaks as track_peaks

__version__: str
