"""Whatever has a budget: a service's SLO, or a kind of agent run."""

from core.agent import Agent
from core.slo import Slo

Subject = Slo | Agent
