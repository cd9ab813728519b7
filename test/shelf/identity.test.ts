import { expect, test } from "vitest";
import { createOriginKey, findAuthorsByName, stripUrlCredentials } from "../../src/shelf/identity.ts";
import { createPerson } from "./samples.ts";

test("findAuthorsByName prefers a whole-word match of an @name to a prefix match", () => {
	const authors = [
		createPerson("Dev Ops", "ops"),
		createPerson("Developer", "1+gît-hub"),
		createPerson("dev ops", "OPS"),
	];
	const findLocalParts = (name) =>
		findAuthorsByName(name, authors).map(({ email }) => email.toLowerCase().split("@")[0]);
	expect(["@dev", "@DevOps", "@devel", "@git", "@de", "@", "@.*"].map(findLocalParts)).toEqual([
		["ops"],
		["ops"],
		["1+gît-hub"],
		["1+gît-hub"],
		["ops", "1+gît-hub"],
		[],
		[],
	]);
});

test("equivalent repository URLs produce one origin key, and credentials are stripped", () => {
	const urlWithCredentials = "https://user:pass@example.com/Team/app.git/";
	for (const url of ["git@example.com:team/app.git", "ssh://git@example.com:22/team/app", urlWithCredentials]) {
		expect(createOriginKey(url)).toBe("origin:example.com/team/app");
	}
	expect(createOriginKey("file:///srv/App.git")).toBe(createOriginKey("/srv/App/.git"));
	expect(stripUrlCredentials(urlWithCredentials)).toBe("https://example.com/Team/app.git/");
});
