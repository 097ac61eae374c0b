// Calls `work` until the process has used `ms` more of CPU time, however loaded the machine is.
module.exports = function burn(ms, work) {
  const used = () => {
    const { user, system } = process.cpuUsage();
    return (user + system) / 1000;
  };
  for (const end = used() + ms; used() < end; ) work();
};
