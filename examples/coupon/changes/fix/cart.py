"""What a cart costs, in cents."""

COUPONS = {"TENOFF": 1000}


def total(prices: list[int], coupon: str = "") -> int:
    discount = COUPONS.get(coupon, 0)
    return max(sum(prices) - discount, 0)
