package logs

import "testing"

func TestAValueIsMaskedAsCommonLibrariesPrintIt(t *testing.T) {
	mask := masking([]string{"p@ss w/örd!(1)", "postgres://shop:hunter%402x@db/shop", "correct-horse\n", "on", "a\n}\n b"})
	for line, want := range map[string]string{
		"js p%40ss%20w%2F%C3%B6rd!(1).":         "js [masked].",
		"python p%40ss%20w/%C3%B6rd%21%281%29.": "python [masked].",
		`python "p@ss w/\u00f6rd!(1)"`:          `python "[masked]"`,
		`php "p@ss w\/\u00f6rd!(1)"`:            `php "[masked]"`,
		"user=shop password=hunter@2x":          "user=shop password=[masked]",
		"postgresql://shop:hunter%402x@db:5432": "postgresql://shop:[masked]@db:5432",
		"Basic YTpjb3JyZWN0LWhvcnNl":            "Basic YTp[masked]",
		"Basic YWI6Y29ycmVjdC1ob3JzZQ==":        "Basic YWI6[masked]",
		"Basic YWJjOmNvcnJlY3QtaG9yc2U=":        "Basic YWJjOm[masked]U=",
		"turned on a {} b":                      "turned on a {} b",
	} {
		if got := mask(line); got != want {
			t.Errorf("%q gave %q, want %q", line, got, want)
		}
	}
}
