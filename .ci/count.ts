// Prints the total test counts of the vitest JSON reports that are passed as arguments.
import { readFileSync } from "node:fs";

const reports = process.argv.slice(2).map((file) => JSON.parse(readFileSync(file, "utf8")));
const sumField = (field) => reports.reduce((sum, report) => sum + report[field], 0);
const skippedCount = sumField("numPendingTests");
console.log(
	`${sumField("numPassedTests")} passed, ${sumField("numFailedTests")} failed${skippedCount ? `, ${skippedCount} skipped` : ""}`,
);
