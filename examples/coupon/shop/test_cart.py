from cart import total


def test_prices_add_up():
    assert total([2500, 1500]) == 4000


def test_a_coupon_takes_ten_off():
    assert total([2500], "TENOFF") == 1500


def test_a_total_is_never_negative():
    assert total([400], "TENOFF") == 0
