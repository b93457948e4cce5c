// Fetches and draws what a widget's `replay` or `report` names.

import { replay } from './replay.js';
import { REPORT, showReport } from './report.js';
import { fetchSaved } from './saved-file.js';
import { fetchRace } from './saved-race.js';

/**
 * @param {string} address
 * @param {boolean} isReport
 * @returns {Promise<{ pairs: [string, string][], recording: HTMLElement }>}
 */
export async function fetchRecording(address, isReport) {
  const file = await (isReport ? fetchSaved(REPORT, address) : fetchRace(address));
  return { pairs: file.parameters, recording: isReport ? showReport(file) : replay(file) };
}
