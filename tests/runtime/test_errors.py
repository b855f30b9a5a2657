from geodino import GeoDinoError


def test_error_notes_python_keyword_of_each_flag():
    error = GeoDinoError("a.nc has no time; give --date, or --variables time=NAME.")
    assert error.__notes__ == ["In Python, --date is date= and --variables is variables="]
    assert not hasattr(GeoDinoError("See --help."), "__notes__")
