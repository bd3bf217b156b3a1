"""From journals to answers: statistics, the leaderboard, figures and the report."""
