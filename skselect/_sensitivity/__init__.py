"""How far an estimate would move if its untestable assumption failed."""
