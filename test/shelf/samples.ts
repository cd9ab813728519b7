// Sample data and arbitraries for the tests of handoff parsing and formatting.
import * as fc from "fast-check";

export const createPerson = (name, localPart) => ({ name, email: `${localPart}@example.com` });

/** Generates concatenations of up to 25 of the `fragments`. */
export const createTextArbitrary = (...fragments) =>
	fc.array(fc.constantFrom(...fragments), { maxLength: 25 }).map((selected) => selected.join(""));

const author = createPerson("Author", "author");

/** The metadata of a sent handoff. */
export const HANDOFF = {
	version: 1,
	id: "20200101-00000000",
	title: "Retries",
	project: { name: "uploader", keys: ["root:1234"] },
	author,
	sessions: [],
	files: [],
	to: "reviewer@example.com",
	events: [{ type: "sent", by: author, at: "2020-01-01T00:00:00.000Z", via: "pi" }],
};
