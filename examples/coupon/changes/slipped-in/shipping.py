"""What delivery costs, in cents."""


def fee(total: int) -> int:
    return 0 if total >= 500 else 495
