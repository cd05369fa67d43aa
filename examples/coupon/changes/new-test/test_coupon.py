from cart import total


def test_a_coupon_applies_once():
    assert total([2500, 1500], "TENOFF") == 3000
