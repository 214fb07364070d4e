"""The member's side: it applies Work, repairs drift and reports."""
