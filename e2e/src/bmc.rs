//! Emulated management controllers, each of one machine that starts out on.

use std::fs;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::{Process, Sandbox, run, tool, wait_until};

pub struct Bmc {
    pub process: Process,
    /// For a NodeProfile's `powerOff.control`.
    pub control: Value,
    /// The data of its Secret.
    pub credentials: Value,
    is_on: Box<dyn Fn() -> Option<bool> + Send + Sync>,
}

impl Bmc {
    pub const PASSWORD: &str = "correct-horse";

    /// sushy-tools, with TLS and a password.
    pub fn redfish(sandbox: &Sandbox, host: IpAddr, uuid: &str) -> Self {
        let address = SocketAddr::new(host, sandbox.free_address().port());
        let file = |name: &str| format!("redfish-{}/{name}", address.port());
        let (emulator, [certificate, key, state]) =
            (tool("sushy-emulator"), ["tls.crt", "tls.key", "state"].map(|it| sandbox.path(&file(it))));
        let script = format!(
            "import bcrypt; print('admin:' + bcrypt.hashpw(b'{}', bcrypt.gensalt(4)).decode())",
            Self::PASSWORD
        );
        let users =
            sandbox.write(&file("users"), run(Command::new(emulator.with_file_name("python")).args(["-c", &script])));
        let mut openssl = Command::new("openssl");
        openssl.args([
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-subj",
            "/CN=bmc",
            "-keyout",
            &key,
            "-out",
            &certificate,
        ]);
        run(openssl.args(["-addext", &format!("subjectAltName=IP:{host}"), "-addext", "basicConstraints=CA:FALSE"]));
        let system = json!([{"uuid": uuid, "name": "server", "power_state": "On", "nics": []}]);
        let config = format!(
            "SUSHY_EMULATOR_STATE_DIR = {state:?}\nSUSHY_EMULATOR_AUTH_FILE = {users:?}\nSUSHY_EMULATOR_FAKE_SYSTEMS = {system}\n"
        );
        let mut command = Command::new(emulator);
        command.args([
            "--fake",
            "-i",
            &host.to_string(),
            "-p",
            &address.port().to_string(),
            "--config",
            &sandbox.write(&file("config"), config),
        ]);
        command.args(["--ssl-certificate", &certificate, "--ssl-key", &key]);
        let process = sandbox.spawn("sushy-emulator", command);
        process.wait_until_ready(|| TcpStream::connect(address).is_ok());
        let url = format!("https://{address}/redfish/v1/Systems/{uuid}");
        let credentials = json!({"username": "admin", "password": Self::PASSWORD, "ca.crt": fs::read_to_string(certificate).unwrap()});
        let is_on = move || {
            let arguments = [
                "--silent",
                "--insecure",
                "--noproxy",
                "*",
                "--max-time",
                "5",
                "--user",
                &format!("admin:{}", Self::PASSWORD),
                &url,
            ];
            let system: Value =
                serde_json::from_slice(&Command::new("curl").args(arguments).output().ok()?.stdout).ok()?;
            Some(system["PowerState"].as_str()? == "On")
        };
        let control = json!({"driver": "Redfish", "address": format!("https://{address}")});
        Self { process, control, credentials, is_on: Box::new(is_on) }
    }

    /// OpenIPMI's ipmi_sim, on loopback.
    pub fn ipmi(sandbox: &Sandbox, uuid: &str, obeys_shutdown: bool) -> Self {
        let port = sandbox.free_address().port();
        let write = |name: &str, text: &str| sandbox.write(&format!("ipmi-{port}/{name}"), text);
        let state = write("on", "1\n");
        let power = write(
            "power",
            &format!(
                "case $1$2 in getpower) echo power:$(cat {state});; setpower) echo $3 >{state};; setshutdown) ! {obeys_shutdown} || echo 0 >{state};; esac"
            ),
        );
        let (guid, password) = (uuid.replace('-', ""), Self::PASSWORD);
        let lan = format!(
            "name \"bmc\"\nstartlan 1\naddr 127.0.0.1 {port}\npriv_limit admin\nguid {guid}\nendlan\n\
             chassis_control \"sh {power}\"\nuser 2 true \"admin\" \"{password}\" admin 10\n"
        );
        let board = "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n";
        let mut command = Command::new(tool("ipmi_sim"));
        command.args([
            "-n",
            "-c",
            &write("lan.conf", &lan),
            "-f",
            &write("board", board),
            "-s",
            &sandbox.path(&format!("ipmi-{port}")),
        ]);
        Self {
            process: sandbox.spawn("ipmi_sim", command),
            control: json!({"driver": "IPMI", "address": format!("127.0.0.1:{port}"), "cipherSuite": 3}),
            credentials: json!({"username": "admin", "password": password}),
            is_on: Box::new(move || Some(fs::read_to_string(&state).ok()?.trim().parse::<u8>().ok()? == 1)),
        }
    }

    /// Unknown while the emulator does not answer.
    pub fn is_on(&self) -> Option<bool> {
        (self.is_on)()
    }

    #[track_caller]
    pub fn wait_until_on(&self, on: bool) {
        wait_until(if on { "the machine to be on" } else { "the machine to be off" }, || self.is_on() == Some(on));
    }

    /// A Secret in wattplan's namespace.
    pub fn secret(&self, name: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "wattplan", "name": name}, "stringData": self.credentials})
    }
}
