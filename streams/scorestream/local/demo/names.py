"""The vocabulary of the generated service desk. In each list the commonest comes first, but for the ordered ones."""

USERS = 100_000

PRIORITIES = ["1 - Critical", "2 - High", "3 - Moderate", "4 - Low"]
IMPACTS = ["1 - High", "2 - Medium", "2 - Medium", "3 - Low"]
URGENCIES = ["1 - High", "1 - High", "2 - Medium", "2 - Medium"]
STATES = ["New", "In Progress", "On Hold", "Resolved", "Closed", "Canceled"]

_SYSTEMS = ["Email", "Laptop", "VPN", "SAP", "Printer", "Wi-Fi", "Phone", "Payroll", "Storage", "Database"]
_TROUBLES = ["access", "error", "outage", "slowness", "setup", "upgrade"]
_TEAMS = ["Service Desk", "Desktop", "Network", "Apps", "Identity", "Hardware", "Database", "Cloud", "ERP", "Security"]
_REGIONS = ["EMEA", "US East", "US West", "APAC", "UK", "India", "LATAM", "Japan"]
_CITIES = [
    *("London", "New York", "Berlin", "Chicago", "Paris", "Pune", "Madrid", "Tokyo", "Austin", "Sydney", "Toronto"),
    *("Dublin", "Warsaw", "Singapore", "São Paulo", "Milan", "Zürich", "Denver", "Seoul", "Oslo", "Lisbon", "Nairobi"),
]
_SITES = ["HQ", "Campus", "Plant", "Depot", "Lab", "Store", "North", "South", "East", "West"]

CATEGORIES = [f"{system} {trouble}" for trouble in _TROUBLES for system in _SYSTEMS]
GROUPS = [f"{team} {region}" for region in _REGIONS for team in _TEAMS]
LOCATIONS = [f"{city} {site}" for site in _SITES for city in _CITIES]
CONTACT_TYPES = ["phone", "email", "self-service", "phone", "chat", "self-service", "walk-in"]
CLOSE_CODES = ["Solution provided", "Workaround provided", "Solution provided", "Resolved by caller", "Known error"]
DEPARTMENTS = ["Sales", "Operations", "Support", "Engineering", "Finance", "Marketing", "IT", "HR", "Legal", "Research"]
