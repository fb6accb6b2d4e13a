//! The words of headers and names, in lower case and without accents. Each list is divided by spaces.

pub const PEOPLE: &str = "account acct agent applicant assignee author borrower buyer caller candidate cardholder cashier \
    child citizen claimant client clinician contact cust customer doctor donor driver emp employee father guardian guest \
    holder household insured manager member mother nurse operator owner participant passenger patient payee payer person \
    physician player policyholder pupil receiver recipient renter rep resident respondent reviewer rider salesperson seller \
    sender shopper spouse staff student subscriber teacher technician tenant user visitor volunteer voter worker \
    arzt benutzer fahrer inhaber konto kunde mitarbeiter mitglied nutzer personal schuler teilnehmer versicherte \
    abonne adherent compte eleve employe etudiant medecin salarie utilisateur \
    alumno aluno cliente conta conto cuenta dipendente empleado estudiante funcionario medico paciente paziente persona \
    pessoa socio usuario utente gebruiker klant lid medewerker rekening anstalld kund medlem klient klienta pacjent \
    pacjenta pracownik asiakas potilas musteri hasta клиент клиента пациент пациента сотрудник пользователь \
    客户 患者 用户 员工 学生 会员 顧客 会員 社員 고객 환자 회원 πελατης عميل";

/// People only beside a key, as in `subject_id`.
pub const PEOPLE_BY_KEY: &str = "subject subj individual family profile policy card license licence badge tax national \
    insurance medical social security loyalty membership steuer versicherung karte tarjeta carte cartao licencia";

pub const NAMES: &str = "name names fullname nombre nombres nom nome naam namn navn nimi nazwa isim nama nev фио \
    姓名 名字 氏名 名前 이름 성명 ονομα اسم الاسم שם नाम";

pub const PARTS_OF_NAMES: &str = "surname forename fname lname initials nickname vorname nachname familienname \
    geburtsname prenom apellido apellidos cognome sobrenome apelido voornaam achternaam fornamn efternamn fornavn \
    etternavn efternavn etunimi sukunimi imie nazwisko jmeno prijmeni soyad soyadi имя фамилия отчество 姓 名";

/// They make `name` a part of one.
pub const WHICH_NAME: &str = "first last middle given family maiden";

pub const LOGINS: &str = "email mail username login handle courriel correo epost sahkoposti eposta почта 邮箱 メール 이메일";

pub const PHONES: &str = "phone telephone tel mobile cell cellphone fax msisdn whatsapp ssn sin nino nhs mrn npi passport \
    iban imei aadhaar telefon handy mobil rufnummer ausweis reisepass portable passeport nir telefono movil celular \
    cellulare telefone telemovel dni nie nif curp rut cpf pasaporte passaporto fiscale telefoon bsn cpr pesel puhelin \
    hetu телефон паспорт инн снилс 电话 手机 身份证 電話 携帯 전화 휴대폰";

pub const ADDRESSES: &str = "address addr street ip plate adresse anschrift strasse straße kennzeichen rue direccion \
    domicilio calle indirizzo endereco morada rua adres straat adress osoite ulica адрес 地址 住所 주소";

pub const IDS: &str = "id uuid guid uid pid identifier hash token kennung identifiant identificador matricule matricula";

pub const NUMBERS: &str = "number no nr num code key ref reference nummer numero codigo codice cod numer kod номер код \
    编号 号码 号 番号 번호";

pub const POSTCODES: &str = "zip zipcode postcode postal plz postleitzahl cep postnummer postnr postinumero pocztowy psc \
    pincode fips insee индекс почтовыи 邮编 邮政编码 郵便 우편";

/// They change nothing.
pub const QUALIFIERS: &str = "e full home work private primary secondary main alt alternate emergency billing shipping \
    mailing delivery display legal preferred line credit debit bank unique master hashed the of to by de del du des da do \
    di la le van und and y post sales privat complet completo electronico kredit";

pub const THINGS: &str = "product item sku article model brand part isbn ean upc gtin barcode store shop branch warehouse \
    site station sensor machine server host file app game movie film song track album book course school hospital clinic \
    company vendor supplier manufacturer team project campaign drug gene species car vehicle airline airport route \
    flight hotel restaurant stock ticker plan package service test variable feature column produkt artikel filiale firma \
    produit magasin entreprise producto produto prodotto articulo tienda loja empresa товар 产品 商品";

pub const RECORDS: &str = "order invoice transaction txn session visit encounter ticket trip booking payment claim event \
    record row request receipt basket shipment case bestell auftrag rechnung commande facture pedido factura ordine";

/// Quantities, and the attributes that many people share.
pub const MEASURES: &str = "amount balance bill paid price cost fee total sum count salary wage income revenue pay spend \
    budget value rate ratio score rating rank age years months days length duration minutes calls size weight height \
    limit debt loan assets profit volume quantity qty population area distance bytes frequency hz views date time day \
    month year timestamp ts epoch created updated since birth born dob type kind class category group segment tier status \
    level flag gender sex race language domain role title job occupation department dept city town state country \
    county region province district borough zone location place currency color colour diagnosis description notes \
    comment label is has betrag saldo gehalt lohn einkommen umsatz preis kosten anzahl alter datum einwohner art typ stadt \
    ort land geschlecht abteilung montant solde salaire prix revenu ville pays importe monto salario sueldo precio \
    ingresos edad fecha tipo ciudad pais valor preco idade data cidade importo stipendio prezzo citta bedrag salaris \
    сумма зарплата город 金额 余额 工资 城市";

/// They are quantities even as keys, as in `year_id`.
pub const PERIODS: &str = "year month day date age";

pub const BIRTHS: &str =
    "birth born dob bday geburt geboren naissance nacimiento nascimento nascita geboorte рожд 生";
pub const TIMES: &str =
    "date day month time period dt ym datum tag monat jour mois fecha dia mes data дата 日 月";

/// Given names that are common somewhere, and are seldom anything else.
pub const GIVEN_NAMES: &str = "aaron adam adrian ahmed ahmet aisha akira alan albert alberto alejandro aleksander \
    alessandro alex alexander alexandra alexei ali alice alicia amanda amelia amir amit amy ana anders andre andrea \
    andreas andrew andrzej angela anil anita ann anna anne anthony antonio arjun arthur ashley astrid ayse barbara ben \
    benjamin bernard betty bjorn bob brandon brenda brian bruno camille carla carlos carmen carol caroline catherine \
    charles chloe chris christian christina christine christopher claire clara claudia cynthia daniel daniela dave david \
    deborah dennis diana diego dmitri donald donna dorothy eduardo edward elena elisabeth elizabeth ella emily emma eric \
    erik eva eve fatima felix fernando francesca francesco francisco francois frank gabriel gabriela gary george giovanni \
    giulia giuseppe gregory hannah hans harry hassan heather helen helena henry hiroshi hugo ian ibrahim igor ines ingrid \
    irina isabel isabella isabelle ivan jack jacob jacques james jan jane janet jason javier jean jeffrey jennifer jeremy \
    jessica joao johan johann john jonas jonathan jorge jose joseph joshua juan juha julia julie jurgen justin karen karl \
    katarzyna kate katherine kathleen kelly kenneth kevin kimberly klaus larry lars laura lauren lea lena leon liam linda \
    lisa luca lucas lucia lucy luis lukas manuel marc marco marcos margaret maria marie mario mark markus marta martin \
    mary matteo matthew matti max megan mehmet melissa mia michael michel michelle miguel mike mikko mohamed mohammed \
    monica monika muhammad mustafa nancy natalia nathan nicholas nicolas nicole nina noah olga oliver olivia omar oscar \
    pablo pamela paolo patricia patrick paul paula pedro peter petra philippe pierre piotr priya rachel rafael rahul raj \
    rebecca ricardo richard robert roberto ronald ryan sabine samantha samuel sandra sara sarah scott sebastian sergei \
    sergio sharon simon sophia sophie stefan stephanie stephen steve steven susan sven takashi teresa thomas tim timothy \
    tom tomas tomasz tyler ursula victor vincent vladimir walter wei william wolfgang yuki yusuf zoe";

pub const TITLES: &str = "mr mrs ms miss dr prof herr frau mme mlle sr sra";

pub const STREETS: &str = "street st road rd avenue ave av lane ln drive boulevard blvd way court ct terrace suite apt rue \
    chemin impasse allee calle avenida paseo plaza camino pasaje ronda rua praca travessa alameda estrada via viale piazza corso vicolo \
    strada borgo ul ulica aleja plac sokak cad ул д пер пр";
/// The ends of the names of streets, where a language writes them as one word.
pub const STREET_ENDINGS: &str = "strasse straße str weg gasse allee platz straat laan dreef singel steeg gracht plein \
    gatan vagen veien vej gade katu tie kuja 路 街 号 丁目";

pub fn listed(list: &'static str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}
